# Table 6. On NUS Regular the paper reports cropping 0.989, distortion 0.961 and stability 0.851.
extends: ../paper_fine.yaml
loss: {edges: 1.5, mask: 2}
