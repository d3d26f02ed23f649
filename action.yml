name: Set up iwcm
description: Builds iwcm, an RDMA device in userspace, and puts iwcmctl on PATH
outputs:
  prefix:
    description: The directory that iwcm is installed in
    value: ${{ steps.install.outputs.prefix }}
runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
