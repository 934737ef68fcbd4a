# Fetch Composer unless the sandbox has one that runs on this PHP: conda-forge has none.
if ! composer --version >/dev/null 2>&1; then
    mkdir -p "$PACKAGE_HOME/bin"
    curl -fsSL -o "$PACKAGE_HOME/bin/composer" https://getcomposer.org/download/latest-stable/composer.phar || exit
    chmod +x "$PACKAGE_HOME/bin/composer"
    hash -r
fi
if [ -n "${COMPOSER_MIRROR_URL:-}" ]; then
    composer config --global repos.packagist composer "$COMPOSER_MIRROR_URL" || exit
    [ "${COMPOSER_MIRROR_URL%%:*}" != http ] || composer config --global secure-http false
fi
