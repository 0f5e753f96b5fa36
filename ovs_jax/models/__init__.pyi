from . import fusion, smoother, unet
from .choose import affinity_model, flow_network
from .fusion import FusionNet
from .homography import DeepHomography
from .import_pwc import read_pwc
from .import_resnet import read_resnet
from .mesh_refiner import MeshRefiner
from .pwc import PWCNet
from .resnet import ResNet
from .smoother import Smoother
from .unet import AffinityUNet

__all__ = [
    "AffinityUNet",
    "DeepHomography",
    "FusionNet",
    "MeshRefiner",
    "PWCNet",
    "ResNet",
    "Smoother",
    "affinity_model",
    "flow_network",
    "fusion",
    "read_pwc",
    "read_resnet",
    "smoother",
    "unet",
]
