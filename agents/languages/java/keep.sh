# Make what Maven and Gradle fetched usable with no network, from a folder that cannot be written to.
if [ -d /deps/maven ]; then
    # These say where each file came from, perhaps with a login, and make Maven refuse it under other settings.
    find /deps/maven \( -name _remote.repositories -o -name '*.lastUpdated' -o -name resolver-status.properties \) -delete
fi
if [ -d "$HOME/.gradle/caches/modules-2" ]; then
    # The rest of Gradle's home stays behind: its logs hold the environment.
    mkdir -p /deps/gradle /workspace/.gradle-home/init.d
    for part in caches/modules-2 wrapper jdks; do
        [ ! -d "$HOME/.gradle/$part" ] || cp -a "$HOME/.gradle/$part" /deps/gradle || exit
    done
    find /deps/gradle \( -name '*.lock' -o -name '*.lck' -o -name gc.properties \) -delete

    # A home for later commands, which every checkout gets a copy of.
    for file in /deps/gradle/wrapper/dists/*/*/* /deps/gradle/jdks/*; do
        link=/workspace/.gradle-home/${file#/deps/gradle/}
        [ ! -e "$file" ] || { mkdir -p "${link%/*}" && ln -sfn "$file" "$link"; }
    done
    echo org.gradle.daemon=false >/workspace/.gradle-home/gradle.properties
    cat >/workspace/.gradle-home/init.d/autodev.gradle <<'END'
startParameter.offline = true
startParameter.continueOnFailure = true
allprojects {
    tasks.withType(Test).configureEach {
        outputs.upToDateWhen { false }
        outputs.cacheIf { false }
        filter.failOnNoMatchingTests = false
    }
}
END
fi
