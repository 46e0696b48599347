"""Runs Wagtail on a local server. The arguments are the engine, the port and the task.

`install` and `resume` migrate and then edit pages once, and `keep-editing` edits them until it is killed.
"""
import sys
import uuid

import django
import pymysql
from django.conf import settings
from django.core.management import call_command

# Django asks for mysqlclient by its version.
pymysql.version_info = (2, 2, 1, "final", 0)
pymysql.install_as_MySQLdb()

engine, port, task = sys.argv[1:]
name, user, password = ("d", "site", "site") if engine == "mysql" else ("copy", "ferry", "p@ss $word")

WAGTAIL = "contrib.forms contrib.redirects contrib.search_promotions embeds sites users snippets documents images search admin"
settings.configure(
    SECRET_KEY="test",
    USE_TZ=True,
    STATIC_URL="/static/",
    ROOT_URLCONF="wagtail.urls",
    DATABASES={
        "default": {
            "ENGINE": f"django.db.backends.{engine}",
            "HOST": "127.0.0.1",
            "PORT": port,
            "NAME": name,
            "USER": user,
            "PASSWORD": password,
        }
    },
    INSTALLED_APPS=[f"wagtail.{name}" for name in WAGTAIL.split()]
    + ["wagtail", "taggit"]
    + [f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")],
)
django.setup()
call_command("migrate", verbosity=int(task == "resume"), skip_checks=True)

from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from wagtail import __version__
from wagtail.models import Page
from wagtail.search.models import IndexEntry


def edit():
    home = Page.objects.get(depth=2)
    pages = [home.add_child(instance=Page(title=f"Página {number} 😀", slug=uuid.uuid4().hex)) for number in range(40)]
    for page in pages:
        page.save_revision().publish()
    for number, page in enumerate(pages[1:10]):
        Page.objects.get(pk=page.pk).move(Page.objects.get(pk=pages[number].pk), pos="last-child")
    Page.objects.get(pk=pages[5].pk).delete()
    assert Page.objects.live().filter(pk__in=[page.pk for page in pages]).count() == 35


if task == "resume":
    # Wagtail gives this table other columns on each kind of server.
    with connection.schema_editor() as editor:
        editor.delete_model(IndexEntry)
    with connection.schema_editor() as editor:
        editor.create_model(IndexEntry)
    call_command("update_index", verbosity=0)
    # A page from before the move, with its revisions.
    oldest = Page.objects.filter(depth=3).earliest("pk")
    oldest.get_latest_revision_as_object().save_revision().publish()
    oldest.delete()
edit()
while task == "keep-editing":
    edit()

migrations = MigrationRecorder.Migration.objects.count()
print(f"Wagtail {__version__}: {migrations} migrations, {len(connection.introspection.table_names())} tables")
