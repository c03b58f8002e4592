# Matrix products and convolutions in bfloat16. It pays on a GPU, and on a processor with AVX-512 BF16 or AMX.
precision: bf16
