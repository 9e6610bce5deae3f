{{- $image := printf "%s:%s" .Values.image.repository .Values.image.tag -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "consort.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "consort.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "consort.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "consort.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "consort.name" . }}
      enableServiceLinks: false
      containers:
        - name: operator
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [consort-operator, run]
          args:
            - {{ print "--image=" $image | quote }}
            - --lease={{ include "consort.name" . }}
            - {{ print "--log-level=" .Values.log.level | quote }}
            - --log-format={{ .Values.log.format }}
            {{- range .Values.watchNamespaces }}
            - --watch={{ . }}
            {{- end }}
            {{- if .Values.readNodes }}
            - --read-nodes
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
      {{- range $key, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      {{- /* Unlike a required anti-affinity, this lets both replicas run where only one node can take them. */}}
      topologySpreadConstraints:
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          {{- /* The pods that an upgrade is about to remove must not decide where their successors go. */}}
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "consort.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
