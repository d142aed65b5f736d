"""From a sample to its verdict. `comparer` is the way in, and the only loop over samples.

`running` runs models and decides nothing. `references` say what the outputs should be, `criteria`
whether they are close enough, and `diagnosis` and `layers` where a difference comes from.
`findings` is what was found, and `report` and `pages` give it as text, as JSON and as HTML.
"""
