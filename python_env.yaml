# No `python:` entry: naming a version would make pyenv download it.
build_dependencies:
  - pip
dependencies:
  - -r requirements.txt
