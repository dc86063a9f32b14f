# Runs a script with Windows's commands replaced by ones that keep their effects in a JSON file.
param([string] $File, [string] $Call)

$machine = Get-Content -Raw $File | ConvertFrom-Json -AsHashtable
$machine.calls = @()

function Note([string] $Name, $Words) {
    $machine.calls += , (@($Name) + $Words)
    $global:LASTEXITCODE = [int] ($machine.failing -and "$Name $Words" -like $machine.failing)
}

function nssm {
    $verb, $name, $rest = $args
    $rest = @($rest)
    if ($verb -eq 'version') { return $machine.nssm -replace '(?s)(.)', "`$1`0" }
    if ($verb -eq 'get') {
        return "$($machine.services[$name]["$rest"])`r`n" -replace '(?s)(.)', "`$1`0"
    }
    Note nssm $args
    if ($machine.services.ContainsKey($name) -eq ($verb -eq 'install')) { $global:LASTEXITCODE = 3 }
    if ($LASTEXITCODE) { return }
    switch ($verb) {
        'install' { $machine.services[$name] = @{ Application = $rest[0]; Status = 'Stopped' } }
        'set' { $machine.services[$name]["$($rest | Select-Object -SkipLast 1)"] = $rest[-1] }
        'remove' { $machine.services.Remove($name) }
    }
}
function Get-Service { [CmdletBinding()] param($Name) $machine.services[$Name] }
function Restart-Service($Name) { Note restart $Name; $machine.services[$Name].Status = 'Running' }
function Stop-Service($Name) { Note stop $Name; $machine.services[$Name].Status = 'Stopped' }
function icacls { Note icacls $args }

function New-ScheduledTaskAction { "$args" }
function New-ScheduledTaskPrincipal { "$args" }
function New-ScheduledTaskSettingsSet { "$args" }
function New-ScheduledTaskTrigger([switch] $Once, [datetime] $At, [timespan] $RepetitionInterval) {
    $RepetitionInterval.TotalSeconds
}
function Get-ScheduledTask { [CmdletBinding()] param($TaskName) $machine.tasks[$TaskName] }
function Register-ScheduledTask($TaskName, $Action, $Trigger, $Principal, $Settings, [switch] $Force) {
    Note register $TaskName
    if ($machine.tasks[$TaskName] -and -not $Force) { throw 'The task exists.' }
    $machine.tasks[$TaskName] = @{ action = $Action; every = $Trigger; principal = $Principal }
}
function Unregister-ScheduledTask($TaskName, [switch] $Confirm) {
    Note unregister $TaskName
    $machine.tasks.Remove($TaskName)
}

function powercfg { if ($args[0] -eq '/list') { $machine.plans } else { Note powercfg $args } }
function reg { Note reg $args }
function Get-NetAdapter([switch] $Physical) { $machine.adapters }
function Get-NetAdapterPowerManagement { process { $_.Clone() } }
function Set-NetAdapterPowerManagement([switch] $NoRestart) {
    process {
        Note adapter $_.Name, "$NoRestart"
        $machine.adapters[@($machine.adapters.Name).IndexOf($_.Name)] = $_
    }
}

try {
    $ErrorActionPreference = 'Stop'
    & ([scriptblock]::Create($Call))
} finally {
    $machine | ConvertTo-Json -Depth 5 | Set-Content $File
}
exit 0
