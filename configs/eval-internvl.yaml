# refeval eval -c configs/eval-internvl.yaml
# The prompt asks for the form that this model was trained to give, so its scores are not those of EvalScope's prompt.
version: 1

model: OpenGVLab/InternVL3-8B
api_url: http://localhost:8000/v1
datasets: [refcoco]
split: [testA, testB]
mode: bbox_rec

prompt: "Please provide the bounding box coordinate of the region this sentence describes: <ref>{query}</ref>"
coords: internvl
