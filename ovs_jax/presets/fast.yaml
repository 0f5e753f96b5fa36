# No trained network: DIS flow, a fixed formula for the affinities, and the chained schedule.
# ovs_jax/config.py says what each setting does.
canvas: {area: 57600, pad: 48, stride: 4}
coarse: {keypoints: 256, cell: 16}
fine: {halved: true, steps: 8}
synthesis: {schedule: chained, reach: 20, sources: 4}
