# Table 6. On NUS Regular the paper reports cropping 0.987, distortion 0.963 and stability 0.852.
extends: ../paper_fine.yaml
loss: {edges: 2, mask: 1.5}
