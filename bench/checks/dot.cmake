set(rest "")
