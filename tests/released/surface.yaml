# What users may rely on. Names are added here, never removed.
python: [RefevalError, Reward, Run, Scorer, TaskConfig, __version__, compare, fix_labels, judge, load_run, report,
  run_task, score]
members:
  Run: [complete, passed, samples, save, summary, _repr_html_]
  Scorer: [merge, reset, result, update]
  RefevalError: [file, line, options, remedy]
tasks: [box, multibox, point, caption, mask, semantic, fewshot, judge]
summary: [format, name, task, dataset, signature, settings, counts, headline, metrics, slices, causes, findings,
  gates]
commands:
  score: [--truth, --dataset, --split, --dataset-hub, --data-dir, --task, --coords, --protocol, --classes, --list,
    --episodes, --metrics, --field, --partial, --workers, --scheduler, --out, --by, --format, --name, --require,
    --strict, --images, --write-config, --config, -c, --set, --debug, --where]
  fix-labels: [--sbd, --boundary, --palette, --check, --undo, --preview, --out, --format, --workers, --config, -c,
    --set, --debug]
  episodes: [--fold, --shots, --count, --seed, --min-pixels, --list, --out, --workers, --config, -c, --set, --debug]
  fetch: [--split, --dataset, --from, --dataset-hub, --data-dir, --format, --config, -c, --set, --debug,
    --annotations-only]
  eval: [--model, --api-url, --api-key, --generation-config, --concurrency, --eval-batch-size, --rate, --timeout,
    --retries, --out, --work-dir, --use-cache, --datasets, --mode, --split, --limit, --coords, --dataset-args,
    --dataset-hub, --data-dir, --dry-run, --eval-type, --no-timestamp, --by, --format, --name, --require, --strict,
    --write-config, --config, -c, --set, --debug, --local, --trust-remote-code, --stream, --seed, --fresh, --images,
    --task, --field, --prompt, --system-prompt, --shuffle, --dataset-dir, --model-id, --repeats, --ignore-errors]
  judge: [--model, --api-url, --api-key, --generation-config, --concurrency, --eval-batch-size, --rate, --timeout,
    --retries, --out, --work-dir, --use-cache, --images, --query, --image, --source-image, --mode, --limit, --by,
    --format, --name, --require, --strict, --write-config, --config, -c, --set, --debug, --local, --trust-remote-code,
    --stream, --seed, --fresh, --checks, --grid]
  agree: [--human, --score, --format, --name, --require, --strict, --config, -c, --set, --debug, --within]
  report: [--worst, --id, --truth, --dataset, --split, --dataset-hub, --data-dir, --task, --coords, --protocol,
    --classes, --list, --episodes, --metrics, --field, --partial, --workers, --scheduler, --by, --format, --name,
    --require, --strict, --images, --config, -c, --set, --debug, --only, --export, --metric, --decimals, --names,
    --published, --sort, --where]
  compare: [--fail-on-regression, --truth, --dataset, --split, --dataset-hub, --data-dir, --task, --coords, --protocol,
    --classes, --list, --episodes, --metrics, --field, --partial, --workers, --scheduler, --by, --format, --require,
    --strict, --config, -c, --set, --debug, --id, --only, --export, --where, --images]
keys: [absent, annotations_only, api_key, api_url, background_is_base, benchmark, boundary, by, candidates, catalogue,
  center, check, checks, classes, cluster_timeout, columns, concurrency, coords, count, data_dir, dataset, dataset_args,
  dataset_dir, dataset_hub, datasets, debug, decimals, dry_run, encoding, engine, episodes, eval_batch_size, eval_type,
  export, extra_headers, fail_on_regression, field, file, flipped, fold, format, fresh, from, generation_config, grid,
  human, id, ignore, ignore_errors, image, image_side, image_timeout, images, input_size, items, join, label_map,
  label_numbering, limit, list, local, local_path, match_by, max_caption_chars, max_image_bytes, max_pixels, mean_over,
  metric, metrics, min_pixels, min_score, mirrors, mode, model, model_id, name, names, no_timestamp, on_threshold, only,
  out, pad, page_mb, palette, partial, prediction_format, prediction_layout, prediction_map, prediction_numbering,
  prediction_offset, predictions, preview, prompt, prompts, protocol, published, query, rate, reduce_zero_label,
  reference_rows, reference_separator, repeats, replies, require, resize, retries, retry_interval, rows, runs, sbd,
  scale, scheduler, score, seed, shots, shuffle, sort, source_image, split, stream, strict, strip_markers,
  system_prompt, task, threshold, timeout, tokenizer, trust_remote_code, truth, truth_columns, truth_format, undo,
  unparsed, unwrap, use_cache, voc_dir, where, within, work_dir, workers, worst, write_config]
metrics: [IoU, ACC@0.1, ACC@0.3, ACC@0.5, ACC@0.7, ACC@0.9, Center_ACC, mAcc, Set_ACC, F1, precision, recall, Any_ACC,
  N_acc, T_acc, Point_ACC, Point_ACC_all, Point_ACC_first, mIoU, mIoU_image, pixel_acc, mean_acc, fwIoU, Dice,
  mIoU_class, mIoU_torchmetrics, Boundary_IoU, mIoU_detectron2, mIoU_category, iIoU, iIoU_category, mIoU_base,
  mIoU_novel, mIoU_harmonic, FB-IoU, cIoU, gIoU, P@0.5, P@0.6, P@0.7, P@0.8, P@0.9, overall, subject, attribute,
  structure, constraint, pass_rate, mean_pass_rate, soft_mean, soft_geomean, soft_mean_subject, soft_mean_attribute,
  soft_mean_structure, soft_mean_constraint, soft_geomean_subject, soft_geomean_attribute, soft_geomean_structure,
  soft_geomean_constraint, Bleu_1, Bleu_2, Bleu_3, Bleu_4, METEOR, ROUGE_L, CIDEr, Pearson, Spearman, Kendall, kappa,
  exact, within_one, pairwise]
findings: [all-void, averaging-differs, cache-not-reused, class-not-in-label, classes-absent, classes-inferred,
  classes-without-episodes, config-kept, constant-ratings, coords-mismatch, copied-references, corpus-too-small,
  earlier-prompts, encoding-guessed, endpoint-changed, endpoint-stopped, failed-samples, files-differ, fold-mismatch,
  greys-as-classes, ids-ignored, image-grids, images-turned, images-unmatched, input-dropped, label-ids, labels-lacking,
  labels-mixed, list-extended, list-not-written, many-unparsed, masks-empty, masks-inverted, missing-predictions,
  mixed-coords, names-order, names-paired, no-image-size, no-instances, no-labels, no-pairs, no-probabilities, no-void,
  nonstandard-split, not-a-caption, not-a-sample, not-an-outline, not-listed, nothing-to-undo, numbering-mismatch,
  off-by-one, only-background, other-judge, parameter-changed, parents-dropped, parsed-column, prompt-braces,
  prompts-left-out, published-left-out, query-masks, ratings-misread, ratings-missing,
  recorded-score-differs, references-misread,
  repeated-rows, replies-cut-off, replies-filtered, replies-too-long, resize-likely, rows-left-out, run-narrowed,
  same-file, same-reply, samples-in-common, sbd-boundary, scores-too-low, scores-unused, settings-differ, shard-missing,
  sides-swapped, signatures-differ, similar-slices, size-guessed, sizes-differ, too-few-images, truth-copied,
  truth-differs, truth-empty, truth-flipped, truth-format-guessed, truth-outside-image, unclear-no-target, unfit-judge,
  unsplit-script, unused-setting, unverifiable-checks, usual-mean, val-leak, verdicts-alike, void-as-class,
  where-undecided]
