"""Running a model on our ops and on stock, judging the results, and reporting them."""
