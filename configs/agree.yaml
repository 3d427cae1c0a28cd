# refeval agree -c configs/agree.yaml
version: 1

file: ../examples/ratings.csv
human: rating      # the column of people's ratings; in this example both columns are random numbers
score: judge       # leave it out for a file of verdicts, to use the rubric's overall
scale: auto        # same or different
require: ["Spearman.low>0.3"]
