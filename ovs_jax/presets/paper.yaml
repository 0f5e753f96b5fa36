# The paper's system: DUT's coarse stage, PWC-Net, the ResNet-50 U-Net and ten rounds at 640×480 with pad 80.
# docs/models.md is the card of its weights. When they load, their file adds how they were trained:
# `fine.flow_network.normalize` and `fine.network.frozen_encoder`.
weights: paper
canvas: {area: 307200, pad: 80, stride: 1}
coarse: {keypoints: 512, cell: 16, network: {}}
fine: {flow_network: {}, network: {}, steps: 24}
synthesis: {schedule: iterative, rounds: 10}
stabilizer: {name: dut}
