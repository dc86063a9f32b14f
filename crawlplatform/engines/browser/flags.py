"""Chromium's command-line flags."""

from collections.abc import Iterable

FLAGS = [
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    # A page's DevTools session cannot intercept a frame in another process, or a shared worker.
    "--disable-site-isolation-trials",
    "--disable-shared-workers",
]
# These flags of Playwright's turn off Chromium's own defences against a page.
UNWANTED_DEFAULTS = ["--disable-popup-blocking", "--disable-ipc-flooding-protection"]

DISABLE_FEATURES = "--disable-features="
# Even when headless, Chromium renders the address bar's popup in a process of its own for each
# window. That takes more CPU time than most pages.
UNNEEDED_FEATURES = ["WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup"]
# Chromium reads only the last --disable-features, so ours must repeat the list in Playwright's.
DISABLED_BY_PLAYWRIGHT = [
    "AimEnabled",
    "AvoidCorsURLLoaderRestartOnRedirect",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    "LensOverlay",
    "MediaRouter",
    "msEdgeUpdateLaunchServicesPreferredVersion",
    "msForceBrowserSignIn",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "PreconnectToSearch",
    "SuppressFullscreenFromUnfocusedView",
    "TcpPortRandomizationWin",
    "ThirdPartyStoragePartitioning",
]


def disable_features_flag(project_flags: Iterable[str]) -> str:
    """Return one flag that disables Playwright's features, the project's and ours."""
    lists = (each for each in project_flags if each.startswith(DISABLE_FEATURES))
    own = [each.removeprefix(DISABLE_FEATURES) for each in lists]
    return DISABLE_FEATURES + ",".join([*DISABLED_BY_PLAYWRIGHT, *own, *UNNEEDED_FEATURES])
