# Table 6. On NUS Regular the paper reports cropping 0.989, distortion 0.960 and stability 0.849.
extends: ../paper_fine.yaml
loss: {edges: 2, mask: 2.5}
