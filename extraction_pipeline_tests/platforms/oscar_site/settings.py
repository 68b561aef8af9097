"""A django-oscar shop as its guide sets one up, with SQLite and the Whoosh search index."""

from pathlib import Path

import oscar
import oscar.defaults

FOLDER = Path(__file__).parent
globals().update({name: value for name, value in vars(oscar.defaults).items() if name.isupper()})

SECRET_KEY = "only for tests"
DEBUG = True  # serves the pictures
ROOT_URLCONF = "urls"
SITE_ID = 1
INSTALLED_APPS = [*oscar.INSTALLED_APPS, "sorl.thumbnail"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": FOLDER / "shop.db",
        "OPTIONS": {"init_command": "PRAGMA synchronous = OFF", "timeout": 60},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
STATIC_URL, MEDIA_URL, MEDIA_ROOT = "/static/", "/media/", FOLDER / "media"
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "oscar.apps.basket.middleware.BasketMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [FOLDER / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "oscar.apps.search.context_processors.search_form",
                "oscar.apps.checkout.context_processors.checkout",
                "oscar.core.context_processors.metadata",
            ]
        },
    }
]
HAYSTACK_CONNECTIONS = {
    "default": {
        "ENGINE": "haystack.backends.whoosh_backend.WhooshEngine",
        "PATH": str(FOLDER / "index"),
    }
}
OSCAR_SHOP_NAME = "Kettle Shop"
OSCAR_PRODUCTS_PER_PAGE = 6


class NoMigrations(dict):
    """Tables are made straight from the models, which takes a tenth of the time."""

    def __contains__(self, app):
        return True

    def __missing__(self, app):
        return None


MIGRATION_MODULES = NoMigrations()
