# Drop 15% of the rows and columns of pixels.
algorithms:
  colout: {p_row: 0.15, p_col: 0.15}
