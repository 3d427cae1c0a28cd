# refeval fetch -c configs/fetch.yaml
# Without a name, this lists the catalogue.
version: 1

# name: refcoco
# split: [val]
# from: ~/Downloads/refcoco.zip   # a file that you already have
# data_dir: /data/refeval         # default: REFEVAL_CACHE, or the platform's cache

mirrors:                          # folders to try first
  voc2012: [https://mirror.example/voc/]

catalogue:                        # entries of your own; `score` takes this key too
  my-refcoco:
    about: Our own annotations
    terms: Internal
    mirrors: [https://mirror.example/annotations/]
    files:
      - name: val.jsonl           # a .zip, .tar or .tgz is unpacked
        split: val
        # bytes: 1234
        # sha256: ...
