# out/ has the results of this job as release 1.0.0 left them.
backend: eigen
stages:
  squares: arange(4) ** 2
metrics:
  total: sum(squares)
outputs:
  squares.csv: squares
