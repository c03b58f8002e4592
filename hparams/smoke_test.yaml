# A few seconds through every part of a run, saving nothing.
max_duration: 2ep
train_subset_num_batches: 5
eval_subset_num_batches: 2
save_folder: None
