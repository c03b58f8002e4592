# Seek flat minima at every tenth step, for a tenth more time.
algorithms:
  sam: {rho: 0.05, interval: 10}
