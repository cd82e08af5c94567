set(rest x37x3)
foreach(operation max l2 argmax)
    accepts(--operation ${operation} --activations f32 --threads 2 3x128x1)
endforeach()

rejects("bad --operation" --operation sort 3x4x1)
rejects("needs a shape" --operation max)
