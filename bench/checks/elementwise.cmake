set(rest x37)
foreach(operation add-row multiply-column multiply-scalar gelu silu transpose exp log sqrt erf sin softplus power floor)
    accepts(--operation ${operation} --threads 2 19x21)
endforeach()

rejects("bad --operation" --operation sort 3x4)
rejects("needs a shape" --operation gelu)
