"""Two rewards for training a model that answers in 0-1000, called as a trainer calls them."""

import refeval

# In TRL: GRPOTrainer(model, reward_funcs=rewards, train_dataset=...)
rewards = [refeval.Reward(coords="0-1000"), refeval.Reward("readable")]

completions = [
    "<think>It is on the left.</think><answer>[100, 100, 500, 500]</answer>",
    "<think>It is on the left.</think><answer>[100, 100, 300, 500]</answer>",
    "<think>It is at [100, 100, 500, 500].</think><answer>on the left</answer>",
]
columns = {"solution": [[64, 48, 320, 240]] * 3, "width": [640] * 3, "height": [480] * 3}

for reward in rewards:
    print(reward.__name__, reward(completions, **columns))
