version: 1
model: m
datasets: [refcoco]
split: [val]
mode: bbox_rec
data_dir: data
dataset_hub: modelscope
coords: pixels
generation_config: {max_tokens: 64}
require: [ACC@0.5>=99%]
out: eval
