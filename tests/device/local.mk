# The verbs device, and stock programs on it.
