# Table 6. On NUS Regular the paper reports cropping 0.990, distortion 0.960 and stability 0.852.
extends: ../paper_fine.yaml
loss: {edges: 2.5, mask: 2}
