"""pycocoevalcap, as papers run it, less SPICE."""

import contextlib
import json
import os
import sys
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
rows = dict(enumerate(map(json.loads, Path(sys.argv[1]).read_text().splitlines())))
truth = PTBTokenizer().tokenize(
    {key: [{"caption": text} for text in row["references"]] for key, row in rows.items()}
)
predictions = PTBTokenizer().tokenize(
    {key: [{"caption": row["prediction"]}] for key, row in rows.items()}
)
with contextlib.redirect_stdout(sys.stderr):
    bleus, *others = (
        scorer.compute_score(truth, predictions)[0]
        for scorer in (Bleu(4), Meteor(), Rouge(), Cider())
    )
print(json.dumps([*bleus, *others]))
