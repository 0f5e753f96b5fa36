"""Motion between two frames: keypoints, planes, the mesh, dense flow and cuts."""
