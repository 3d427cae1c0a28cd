# refeval eval -c configs/eval-qwen2.5-vl.yaml
# The prompt asks for the form that this model was trained to give, so its scores are not those of EvalScope's prompt.
version: 1

model: Qwen/Qwen2.5-VL-7B-Instruct
api_url: http://localhost:8000/v1
datasets: [refcoco]
split: [testA, testB]
mode: bbox_rec

prompt: "Locate {query} in the image, and output its bbox coordinates in JSON format."
coords: qwen2.5-vl
max_pixels: 12845056  # must be the server's own
