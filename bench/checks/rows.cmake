set(rest x38)
foreach(operation log-softmax layer-norm rms-norm rope)
    accepts(--operation ${operation} --threads 2 3x128)
endforeach()

rejects("bad --operation" --operation sort 3x4)
rejects("needs a shape" --operation rope)
rejects("even" --operation rope 3x5)
