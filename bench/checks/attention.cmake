set(rest x19x23x8)
accepts(--kv-heads 2 --causal --threads 2 --precision normwise 4x33x40x32)
accepts(--activations f32 --precision normwise 2x33x70x24)
accepts(--shares 4 2x40x1100x16)
accepts(--kv-heads 1 3x1x50x16)

rejects("does not divide" --kv-heads 2 3x4x4x8)
rejects("need a shape" --causal)
