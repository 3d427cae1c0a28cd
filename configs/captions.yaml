# refeval score -c configs/captions.yaml
version: 1

predictions: ../examples/captions.jsonl
# truth: captions_val2014.json   # for COCO's result list: COCO's or Karpathy's annotations

metrics: [Bleu_4, METEOR, CIDEr]  # leave it out for all seven
tokenizer: ptb                    # chars for Chinese or Japanese
engine: refeval                   # pycocoevalcap runs the library itself, with Java
# reference_separator: "|"        # the references are joined in one text
# reference_rows: true            # each reference has a row, with the prediction repeated
# strip_markers: true             # remove <start>, startseq and the like
# unwrap: true                    # take captions out of a chat, tags or JSON
