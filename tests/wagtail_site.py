"""Runs Wagtail's migrations on the database d of a local server, whose port is the argument, and then edits pages."""
import sys

import django
import pymysql
from django.conf import settings
from django.core.management import call_command

# Django asks for mysqlclient by its version.
pymysql.version_info = (2, 2, 1, "final", 0)
pymysql.install_as_MySQLdb()

WAGTAIL = "contrib.forms contrib.redirects contrib.search_promotions embeds sites users snippets documents images search admin"
settings.configure(
    SECRET_KEY="test",
    USE_TZ=True,
    STATIC_URL="/static/",
    ROOT_URLCONF="wagtail.urls",
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.mysql",
            "HOST": "127.0.0.1",
            "PORT": sys.argv[1],
            "NAME": "d",
            "USER": "site",
            "PASSWORD": "site",
        }
    },
    INSTALLED_APPS=[f"wagtail.{name}" for name in WAGTAIL.split()]
    + ["wagtail", "taggit"]
    + [f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")],
)
django.setup()
call_command("migrate", verbosity=0, skip_checks=True)

from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from wagtail import __version__
from wagtail.models import Page

home = Page.objects.get(depth=2)
pages = [home.add_child(instance=Page(title=f"Página {number} 😀", slug=f"page-{number}")) for number in range(40)]
for page in pages:
    page.save_revision().publish()
for number, page in enumerate(pages[1:10]):
    Page.objects.get(pk=page.pk).move(Page.objects.get(pk=pages[number].pk), pos="last-child")
Page.objects.get(pk=pages[5].pk).delete()

migrations = MigrationRecorder.Migration.objects.count()
print(f"Wagtail {__version__}: {migrations} migrations, {len(connection.introspection.table_names())} tables")
