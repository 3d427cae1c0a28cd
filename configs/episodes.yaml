# refeval episodes -c configs/episodes.yaml
version: 1

voc_dir: ../examples/voc
fold: 0
shots: 1
seed: 0
count: 40          # leave it out for each pair of image and class once
min_pixels: 500    # the smallest object that counts; PFENet's, and our default, is 2048
out: ../build/episodes.jsonl
