"""Published scores and rules for the built-in scenarios."""

from clbench import Limits, Reported

CHALLENGE = "Reports on the continual classification track of the SSLAD challenge at ICCV 2021"
COSMAE = '"Continual Self-Supervised Learning with Masked Autoencoders in Remote Sensing"'
PROBE = (
    "Its random subsets and the details of its ML-kNN are unknown, and such details move mAP by many points."
)

CLAD_LIMITS = Limits(
    "CLAD challenge limits",
    "At most 1,000 stored samples and 105% of a ResNet-50's parameters, in one pass with batches of at most "
    "10. The challenge's ban on heavy work before testing is not checked.",
    exemplars=1000,
    parameters=1.05 * 25_557_032,
    batch_size=10,
)
CLAD = (
    Reported(
        'Zhuang et al., "Online Analytic Exemplar-Free Continual Learning with Large Models for Imbalanced '
        'Autonomous Driving Task", arXiv 2405.17779, Table I',
        "AMCA",
        {
            "AEF-OCL": 66.32,
            "LwF": 61.02,
            "GKEAL": 56.75,
            "DS-AL": 55.64,
            "ACIL": 55.01,
            "EWC": 51.60,
            "AGEM": 41.61,
        },
        "On torchvision's ViT-L/16. The paper does not say which of CLAD's two validation sets it scored.",
    ),
    Reported(
        CHALLENGE,
        "AMCA, validation",
        {"Sabyrbayev": 67.6, "Kurniawan et al.": 64.01, "Plain fine-tuning": 45.7},
        "Both entries are a ResNet-50 with replay.",
    ),
    Reported(CHALLENGE, "AMCA, test", {"Sabyrbayev": 65.54, "Kurniawan et al.": 64.53}),
)
REMOTE_SENSING = (
    Reported(
        f"{COSMAE}, Table II",
        "Micro mAP after task 4",
        {
            "CoSMAE": 67.26,
            "PFR": 66.32,
            "EWC": 63.06,
            "ER": 62.57,
            "LUMP": 62.37,
            "DER": 61.26,
            "Baseline": 61.12,
        },
        PROBE,
    ),
    Reported(
        f"{COSMAE}, Table I",
        "Micro mAP after task 4",
        {"Both components": 67.68, "Model mixup only": 66.93, "Data mixup only": 63.83, "Neither": 61.12},
        "The paper's two tables differ on the full method.",
    ),
)
