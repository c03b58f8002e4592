# For machines that can vanish: save every ten minutes, keep a spare, and continue whenever the command is run again.
autoresume: true
save_interval: 10m
save_num_checkpoints_to_keep: 2
