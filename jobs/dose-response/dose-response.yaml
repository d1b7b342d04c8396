description: The survival of cells by dose, with its error over three wells.
sweep:
  sheet: {rows: samples.csv}  # a point for each well, with the params `well` and `dose`

inputs:
  cells: {file: cells.csv, table: true}
stages:
  own: cells[cells.well == well]
validate:
  enough_cells: len(own) >= 10
metrics:
  alive: mean(own.signal > 100)

summary:
  stages:
    doses: groupby(table(points), "dose", alive=("alive", "mean"), error=("alive", "sem"))
  validate:
    falls: doses.alive[0] > doses.alive[-1]
  outputs:
    doses.csv: doses
  plots:
    response: {x: doses.dose, y: doses.alive, yerr: doses.error, log: x, xlabel: dose (µM)}
