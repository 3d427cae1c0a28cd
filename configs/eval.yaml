# refeval eval -c configs/eval.yaml
# The key comes from --api-key, REFEVAL_API_KEY or OPENAI_API_KEY. Keep it out of files.
version: 1

model: my-model
api_url: http://localhost:8000/v1
datasets: [refcoco]      # or refcoco+, refcocog
split: [testA, testB]
mode: bbox               # bbox and seg ask for captions, bbox_rec for boxes
limit: 10                # objects for each split; leave it out for all
# local_path: RefCOCO    # a copy of the hub's repository that you have

concurrency: 8
# rate: 600              # requests a minute
generation_config:
  temperature: 0
  max_tokens: 4096
