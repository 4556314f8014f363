# From the checkout: conda env create -f environment-gan.yml
name: riceleaf-gan
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -r requirements-gan.txt
      - -e .
