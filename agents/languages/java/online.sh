# Lead Java, Maven and Gradle through set-up's proxy: they read neither its variables nor those for certificates.
proxy=${https_proxy#http://}
java_options="-Duser.home=$HOME -Dhttp.nonProxyHosts="
for scheme in http https; do
    java_options="$java_options -D$scheme.proxyHost=${proxy%:*} -D$scheme.proxyPort=${proxy#*:}"
done
if [ -f "${SSL_CERT_FILE:-}" ]; then
    # keytool takes one certificate at a time.
    cat >"$HOME/Trust.java" <<'END'
import java.io.*;
import java.security.KeyStore;
import java.security.cert.*;

class Trust {
    public static void main(String[] files) throws Exception {
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        for (Certificate each : CertificateFactory.getInstance("X.509").generateCertificates(new FileInputStream(files[0])))
            store.setCertificateEntry("ca" + store.size(), each);
        store.store(new FileOutputStream(files[1]), "changeit".toCharArray());
    }
}
END
    javac "$HOME/Trust.java" && java -cp "$HOME" Trust "$SSL_CERT_FILE" "$HOME/trust.jks" &&
        java_options="$java_options -Djavax.net.ssl.trustStore=$HOME/trust.jks"
fi
export JAVA_TOOL_OPTIONS="$java_options ${JAVA_TOOL_OPTIONS:-}"

# The mirror keeps the name `central`, under which a later command looks for what was fetched.
mirror='<mirrors><mirror><id>central</id><mirrorOf>central</mirrorOf><url>${env.MAVEN_MIRROR_URL}</url></mirror></mirrors>'
login='<servers><server><id>central</id>
<username>${env.MAVEN_MIRROR_USERNAME}</username><password>${env.MAVEN_MIRROR_PASSWORD}</password></server></servers>'
mkdir -p "$HOME/.m2"
cat >"$HOME/.m2/settings.xml" <<END
<settings>
<localRepository>/deps/maven/repository</localRepository>
<proxies><proxy><host>${proxy%:*}</host><port>${proxy#*:}</port></proxy></proxies>
${MAVEN_MIRROR_URL:+$mirror${MAVEN_MIRROR_PASSWORD:+$login}}
</settings>
END

# Gradle fetches all that a task needs before it starts on the task's actions.
cat >"$HOME/no-tests.gradle" <<'END'
allprojects { tasks.withType(Test).configureEach { doFirst { throw new StopExecutionException() } } }
END
