- id: winddown
  name: winddown check
  description: Finds faults in how Kubernetes would stop the repository's pods. Needs winddown on the PATH.
  language: system
  entry: winddown check
  # A budget and its workload are often in different files, so the whole folder is read.
  args: [-f, .]
  pass_filenames: false
  types_or: [yaml, json, toml]
