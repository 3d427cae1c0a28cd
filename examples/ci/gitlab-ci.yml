# Add to .gitlab-ci.yml, and copy gate.sh to ci/. It expects refeval in your requirements.txt.
evaluate:
  image: python:3.11
  script:
    - pip install -r requirements.txt
    - ci/gate.sh baseline.jsonl predictions.jsonl
  artifacts:
    when: always
    paths: [reports/report.html]
    reports:
      junit: reports/*.xml
