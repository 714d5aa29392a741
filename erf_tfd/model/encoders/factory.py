"""The encoder that each kind of settings describes."""

from erf_tfd.model.encoders.adapter import AdaptedEncoder
from erf_tfd.model.encoders.audio_vit import AudioViT
from erf_tfd.model.encoders.byol_a import ByolA
from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.model.encoders.face import FaceEncoder
from erf_tfd.model.encoders.image_backbone import ImageBackbone
from erf_tfd.model.encoders.mvit import MViT
from erf_tfd.model.encoders.speech import SpeechEncoder
from erf_tfd.model.encoders.speech_views import SpeechViewsEncoder
from erf_tfd.settings import schema as s


def build_encoder(settings: s.VisualSettings | s.AudioSettings) -> TrainedEncoder:
    match settings:
        case s.FaceEncoderSettings():
            return FaceEncoder(settings)
        case s.MViTSettings():
            return MViT(settings)
        case s.ImageEncoderSettings():
            return AdaptedEncoder(settings, ImageBackbone(settings.backbone))
        case s.SpeechEncoderSettings():
            return SpeechEncoder(settings)
        case s.SpeechViewsSettings():
            return SpeechViewsEncoder(settings)
        case s.AudioViTSettings():
            return AudioViT(settings)
        case s.ByolAEncoderSettings():
            return AdaptedEncoder(settings, ByolA(settings.backbone))
