description: A two-dimensional Ising magnet that settles, by Metropolis steps on a chequerboard.
params: {n: 64, temperature: 2.0, sweeps: 600}

functions:
  field(s): roll(s, 1, 0) + roll(s, -1, 0) + roll(s, 1, 1) + roll(s, -1, 1)

stages:
  colour: (arange(n)[:, None] + arange(n)) % 2
  magnet:
    repeat: 2 * sweeps  # the two colours take turns, so no neighbours flip together
    state:
      s: ones((n, n), float32)
    stages:
      flips: (colour == index % 2) & (uniform(size=(n, n)) < exp(-2 * s * field(s) / temperature))
    update:
      s: where(flips, -s, s)
    record:
      energy: {value: -mean(s * field(s)) / 2, every: 2}

validate:
  # Onsager's exact energy for each spin at the temperature 2.
  as_onsager_says: (temperature != 2) | (abs(mean(magnet.energy[sweeps // 3:]) + 1.7456) < 0.02)

plots:
  energy: {y: magnet.energy, xlabel: sweep, ylabel: energy per spin}
  spins: {kind: image, data: magnet, colormap: gray}
