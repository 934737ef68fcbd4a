"""A project whose workflow names a database is tested on a real one, with no configuration."""

import json
import re
import subprocess
import sys

import pytest

from support.programs import need
from support.world import CODER, PLANNER, done, plan, write

WORKFLOW = """
on: [push, pull_request]
permissions: {contents: read}
jobs:
  test:
    runs-on: ubuntu-latest
    services:
      database:
        image: postgres:16
        env: {POSTGRES_USER: shop, POSTGRES_PASSWORD: shop, POSTGRES_DB: shop}
        ports: ["5433:5432"]
    env: {DB_PORT: 5433}
    steps:
      - uses: actions/checkout@v4
      - run: pip install -r requirements.txt
      - run: python manage.py test
"""
SETTINGS = """import os
INSTALLED_APPS = ["shop"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
ACCOUNT = {"NAME": "shop", "USER": "shop", "PASSWORD": "shop", "HOST": "localhost", "PORT": os.environ["DB_PORT"]}
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", **ACCOUNT}}
"""
MANAGE = """import os
from django.core.management import execute_from_command_line
os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
execute_from_command_line()
"""
MODELS = """from django.contrib.postgres.fields import ArrayField
from django.db import models


class Product(models.Model):
    tags = ArrayField(models.TextField())


def tagged(tag):
    return Product.objects.filter(tags=[tag])
"""
TESTS = """from django.test import TestCase
from shop.models import Product, tagged


class Tags(TestCase):
    def test_one_tag(self):
        Product.objects.create(tags=["red"])
        self.assertEqual(tagged("red").count(), 1)
"""
REGRESSION = """
    def test_two_tags(self):
        Product.objects.create(tags=["red", "new"])
        self.assertEqual(tagged("red").count(), 1)
"""
FILES = {
    ".github/workflows/test.yml": WORKFLOW,
    "requirements.txt": "django\npsycopg\n",
    "manage.py": MANAGE,
    "settings.py": SETTINGS,
    "shop/__init__.py": "",
    "shop/models.py": MODELS,
    "shop/tests.py": TESTS,
}


@pytest.mark.needs_tools
async def test_a_django_project_reaches_a_proven_patch_on_postgresql(world, tmp_path):
    need("pg_createcluster", "postgresql")
    wheels = tmp_path / "wheels"
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", wheels]
    subprocess.run([*download, "django==5.2.*", "psycopg", "typing_extensions"], check=True)
    index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    await world.restart(AUTODEV_SANDBOX_MOUNTS=str(wheels), AUTODEV_SETUP_ENV=json.dumps(index))
    fix = write(MODELS.replace("tags=[tag]", "tags__contains=[tag]"), "shop/models.py")
    world.model.script(PLANNER, plan(kind="bug", files=["shop/models.py", "shop/tests.py"]))
    world.model.script(CODER, fix, write(TESTS + REGRESSION, "shop/tests.py"), done())

    issue, pull = await world.handed_over(world.repository(files=FILES, tested=False))

    assert re.search(
        r"test_two_tags` \| fails: `AssertionError.*` \| passes \|\n\| 1 existing test \| passes", pull.body
    )
    assert "✔ Proven" in world.status(issue)
