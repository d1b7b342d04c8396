description: Hourly means of a temperature log that has gaps.
inputs:
  log: {file: log.csv, table: true, missing: [ERR]}

stages:
  timed: table(log, hour=datetime(log.time // 3600 * 3600))
  hours: groupby(timed, "hour", n=("celsius", "count"), celsius=("celsius", "mean"))

validate:
  none_lost: {actual: sum(hours.n * hours.celsius), expected: nansum(log.celsius)}

outputs:
  hours.csv: hours
plots:
  temperature: {x: hours.hour, y: hours.celsius, ylabel: °C}
