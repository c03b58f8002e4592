"""Settings for each algorithm, and a small run that it acts on."""

import json

CNN = "[conv2d: 8, batch_norm, relu, max_pool: 2, conv2d: {out: 8, stride: 2}, relu, global_avg_pool, linear: outputs]"
IMAGES = f"model={{layers: {CNN}}}", "train_subset_num_batches=3", "train_batch_size=16", "eval_subset_num_batches=1"
RESNET = (*IMAGES[1:], "model={resnet: {model_name: resnet50, width_per_group: 1}}", "eval_batch_size=2")
TEXT = (
    "model={gpt2: {model_config: {n_layer: 1, n_head: 2, n_embd: 8}}}",
    *(
        f"{key}={{lm: {{use_synthetic: true, use_masked_lm: false, max_seq_length: 32}}}}"
        for key in ("train_dataset", "val_dataset")
    ),
    *IMAGES[1:],
)
SCORING = "{start: 0, scale_factor: 1, interrupt: 0}"
SETTINGS = {
    "agc": {},
    "alibi": {},
    "augmix": {},
    "blurpool": {"min_channels": 1},
    "channels_last": {},
    "colout": {"batch": False},
    "cutmix": {},
    "cutout": {},
    "ema": {"half_life": "2ba", "train_with_ema_weights": True},
    "factorize": {"min_channels": 8, "min_features": 8},
    "ghost_batchnorm": {"ghost_batch_size": 4},
    "label_smoothing": {},
    "layer_freezing": {"freeze_start": 0},
    "mixup": {},
    "no_op_model": {},
    "progressive_resizing": {},
    "randaugment": {},
    "sam": {"interval": 2},
    "scale_schedule": {"ratio": 2},
    "selective_backprop": {"start": 0},
    "seq_length_warmup": {"duration": 0.7, "truncate": False},
    "squeeze_excite": {"min_channels": 8},
    "stochastic_depth": {"drop_rate": 0.8, "drop_warmup": "0.5dur", "use_same_gpu_seed": False},
    "swa": {"swa_start": "1ep", "swa_end": "2ep", "update_interval": "1ba", "schedule_swa_lr": True, "swa_lr": 0.1},
}


def run_of(name):
    recipe = {"alibi": TEXT, "seq_length_warmup": TEXT, "stochastic_depth": RESNET}.get(name, IMAGES)
    return (*recipe, f"algorithms={json.dumps({name: SETTINGS[name]})}")
