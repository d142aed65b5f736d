"""Comparing our results with stock's, in three steps.

1. `running` runs both sides: whole models, single nodes, and replays. It decides nothing.
2. `judging` holds the rule, in `judging.verdict`, and asks `running` for the evidence.
3. `findings` is what was found, and `report` gives it as text, as JSON and as a page.

`layers` compares every node instead, with another model, kernel set or runtime.
`difference` measures two arrays against a `tolerance`, for all three.
"""
