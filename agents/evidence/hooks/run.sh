# Runs $command in $folder with test runners asked for their results, and gathers those in the file $reports.
# The hooks are already in $hooks, outside the checkout, where no linter or test will come across them.
root=$PWD
mkdir "$hooks/results" "$hooks/bin"
for program in python python3 cargo; do
    if command -v $program >/dev/null; then cp "$hooks/shim.sh" "$hooks/bin/$program"; chmod +x "$hooks/bin/$program"; fi
done

# A pipe, so that a second call of pytest does not overwrite the report of the first.
mkfifo "$hooks/pytest"
cat "$hooks/pytest" >"$hooks/results/pytest" &
exec 9>"$hooks/pytest"
sleep 0.02 # File times are coarse, and a report counts only if it is newer than the hooks.

(
    export AUTODEV_HOOKS="$hooks"
    export AUTODEV_PYTEST="--junitxml=$hooks/pytest --continue-on-collection-errors --maxfail=0"
    export PYTEST_ADDOPTS="${PYTEST_ADDOPTS:-} $AUTODEV_PYTEST"
    export PYTHONPATH="$hooks/python${PYTHONPATH:+:$PYTHONPATH}"
    export NODE_OPTIONS="${NODE_OPTIONS:-} --require=$hooks/preload.cjs"
    export GOFLAGS="${GOFLAGS:-} -v -count=1"
    export npm_config_bail=false pnpm_config_bail=false
    export PATH="$hooks/bin:$PATH"
    cd "./$folder" || exit 127
    exec "${BASH:-sh}" -c "$command"
) 9>&-
status=$?
exec 9>&-
wait

# Each report is a zero byte, its path on one line, and its content.
print='for file; do printf "\000%s\n" "$file"; cat "$file"; done'
cd "$root" || exit $status
{
    find "$hooks/results" -type f -exec sh -c "$print" - {} +
    find . /tmp -name node_modules -prune -o -type f -name '*.xml' -newer "$hooks/shim.sh" \
        -exec grep -q '<testsuite' {} \; -exec sh -c "$print" - {} +
} 2>/dev/null | head -c "$limit" >"$reports"
exit $status
